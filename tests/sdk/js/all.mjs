// In one process, since starting Node costs more than most of these tests.
import "./client.test.mjs";
import "./compaction.test.mjs";
import "./feed.test.mjs";
import "./hooks.test.mjs";
import "./keepalive.test.mjs";
import "./numbers.test.mjs";
import "./runs.test.mjs";
import "./tools.test.mjs";
import "./waiting.test.mjs";
