apiVersion: v1
kind: Service
metadata:
  name: ndops
spec:
  selector:
    app.kubernetes.io/name: ndops
  ports:
    - name: http
      port: 8000
      targetPort: http
