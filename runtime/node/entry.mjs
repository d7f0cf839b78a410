// Stands in for a main script that Node would not take for an ES module by its name, so that Node itself
// still handles what the script throws and an await that never ends.
import { pathToFileURL } from "node:url";

const main = process.env.SANDLOT_MAIN ?? "";
delete process.env.SANDLOT_MAIN;
await import(pathToFileURL(main).href);
