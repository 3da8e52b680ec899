// Max pooling and a clamp, with arguments in ND4J's order and tensors as raw bytes.
// java -cp /usr/share/java/msgpack-core.jar examples/java/Example.java http://localhost:8000

import static org.msgpack.value.ValueFactory.*;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.msgpack.core.MessagePack;
import org.msgpack.value.Value;

public class Example {
    static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    record Tensor(long[] shape, float[] data) {
        Value toValue() {
            var bytes = ByteBuffer.allocate(Float.BYTES * data.length);
            bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().put(data);
            return newMap(
                    newString("dtype"), newString("FLOAT"),
                    newString("shape"), integers(shape),
                    newString("data"), newBinary(bytes.array(), true));
        }

        static Tensor of(Value tensor) {
            if (!field(tensor, "dtype").toString().equals("float32")) {
                throw new IllegalArgumentException("This example reads only float32.");
            }
            long[] shape = field(tensor, "shape").asArrayValue().list().stream()
                    .mapToLong(extent -> extent.asIntegerValue().asLong())
                    .toArray();
            var bytes = ByteBuffer.wrap(field(tensor, "data").asBinaryValue().asByteArray());
            float[] data = new float[bytes.remaining() / Float.BYTES];
            bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().get(data);
            return new Tensor(shape, data);
        }
    }

    static Value field(Value map, String name) {
        return map.asMapValue().map().get(newString(name));
    }

    static Value integers(long[] values) {
        return newArray(Arrays.stream(values).mapToObj(n -> newInteger(n)).toList());
    }

    static Tensor execute(String url, String op, Tensor input, long[] iArgs, double[] tArgs)
            throws IOException, InterruptedException {
        var body = MessagePack.newDefaultBufferPacker();
        body.packValue(newMap(
                newString("inputs"), newArray(input.toValue()),
                newString("iArgs"), integers(iArgs),
                newString("tArgs"), newArray(Arrays.stream(tArgs).mapToObj(x -> newFloat(x)).toList())));
        var request = HttpRequest.newBuilder(URI.create(url + "/ops/" + op))
                .header("Content-Type", "application/msgpack")
                .POST(HttpRequest.BodyPublishers.ofByteArray(body.toByteArray()));
        String token = System.getenv("NDOPS_TOKEN");
        if (token != null) {
            request.header("Authorization", "Bearer " + token);
        }
        var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofByteArray());
        if (response.statusCode() != 200) {
            throw new IOException(new String(response.body(), StandardCharsets.UTF_8));
        }
        Value reply = MessagePack.newDefaultUnpacker(response.body()).unpackValue();
        return Tensor.of(field(reply, "outputs").asArrayValue().get(0));
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        String url = args[0];
        var image = new Tensor(new long[] {1, 1, 2, 4}, new float[] {-3, -1, 2, 9, -2, -4, 5, 1});
        // Kernel, stride, padding and dilation, two each; then same mode, unused, and NCHW.
        long[] window = {2, 2, 2, 2, 0, 0, 1, 1, 0, 0, 0};
        Tensor pooled = execute(url, "maxpool2d", image, window, new double[0]);
        Tensor clamped = execute(url, "relu6", pooled, new long[0], new double[] {0.5});
        System.out.println(Arrays.toString(clamped.shape()) + " " + Arrays.toString(clamped.data()));
    }
}
