/*
 * Running one cell of a context, or one command of a persistent shell. Calls point down this list:
 *
 *   cell.c              sends the cell and completes its result
 *   cell_interpreter.c  starts the interpreter, and replaces one that has died
 *   cell_follow.c       reads the driver's events until the cell ends, or stops the cell
 *   driver.c            owns the interpreter's process, socket and pipes
 */
#pragma once

#include "engine/interpreter/interpreter.h"

/* Returns as run_perform does, with the result's `state` set and explained in its hint. */
int cell_perform(struct interpreter *interpreter, struct run *run, struct error *error);

/* Resolves @path, which must name a folder. Returns NULL on failure. */
char *cell_resolve_folder(const struct box_view *view, const char *path, struct error *error);
