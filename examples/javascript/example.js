// An op and its gradient, with tensors as raw bytes.
// node examples/javascript/example.js http://localhost:8000

import { decode, encode } from "@msgpack/msgpack";

const url = process.argv[2];
const token = process.env.NDOPS_TOKEN;

async function post(path, call) {
  const response = await fetch(url + path, {
    method: "POST",
    headers: {
      "Content-Type": "application/msgpack",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: encode(call),
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return decode(await response.arrayBuffer());
}

const tensor = (shape, values) => ({ dtype: "float32", shape, data: Float32Array.from(values) });

// A copy, since the data may start at an odd place in the reply.
const floats = ({ data }) => Array.from(new Float32Array(data.slice().buffer));

const call = { inputs: [tensor([3], [-1, 3, 9])], args: { cutoff: 0.5 } };
const { outputs } = await post("/ops/relu6", call);
const { grads } = await post("/ops/relu6/grad", { ...call, output_grads: [tensor([3], [5, 7, 9])] });
console.log(JSON.stringify({ output: floats(outputs[0]), grad: floats(grads[0]) }));
