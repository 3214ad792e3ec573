// Prints what the reference library reads from an MCAP file, as a stream and
// through the index, with every checksum verified. Tests of opsctl compare that
// with what they recorded.

import { readFileSync } from "node:fs";
import { McapIndexedReader, McapStreamReader } from "@mcap/core";
import { decompress } from "fzstd";

const file = readFileSync(process.argv[2]);
const decompressHandlers = { zstd: (data) => decompress(data) };

function describe(message, channels, schemas) {
  const channel = channels.get(message.channelId);
  return {
    topic: channel.topic,
    encoding: channel.messageEncoding,
    schemaEncoding: schemas.get(channel.schemaId)?.encoding,
    data: Buffer.from(message.data).toString("base64"),
  };
}

function readStream() {
  const reader = new McapStreamReader({ decompressHandlers, validateCrcs: true });
  const [channels, schemas, messages] = [new Map(), new Map(), []];
  reader.append(file);
  for (let record = reader.nextRecord(); record; record = reader.nextRecord()) {
    if (record.type === "Schema") schemas.set(record.id, record);
    if (record.type === "Channel") channels.set(record.id, record);
    if (record.type === "Message") messages.push(describe(record, channels, schemas));
  }
  if (!reader.done()) throw new Error("the file has no end");
  return messages;
}

const readable = {
  size: async () => BigInt(file.length),
  read: async (offset, size) => file.subarray(Number(offset), Number(offset + size)),
};
const reader = await McapIndexedReader.Initialize({ readable, decompressHandlers });
const indexed = [];
for await (const message of reader.readMessages({ validateCrcs: true })) {
  indexed.push(describe(message, reader.channelsById, reader.schemasById));
}
console.log(JSON.stringify({ streamed: readStream(), indexed, counted: Number(reader.statistics.messageCount) }));
