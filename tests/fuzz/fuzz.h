/* What the fuzz targets share. A target defines fuzz_one(), and aborts when a property fails. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "util/text.h"

struct input {
	const char *data;
	size_t size;
};

void fuzz_one(struct input input);

/* Each takes from the front of @input, and gives zero or nothing once that is used up. */
uint8_t take_byte(struct input *input);
struct input take_bytes(struct input *input, size_t most);
char *take_line(struct input *input); /* for the caller to free; a NUL ends it early */

/* Hands out bytes whole, or in at most 64 pieces whose sizes the bytes themselves decide. */
struct cutter {
	struct input rest;
	uint32_t state; /* 0 for whole */
	unsigned pieces;
};

struct cutter cutter_whole(struct input input);
struct cutter cutter_pieces(struct input input);
struct input cutter_next(struct cutter *cutter); /* empty at the end */

/* What a parser made of its input, for the caller to free. */
typedef GString *transcriber(struct cutter cutter, const void *context);

/* Returns the transcript, which must not depend on how @input is cut. */
GString *transcribe_however_cut(transcriber *transcribe, struct input input, const void *context);

/* Appends a field that cannot run into the next. */
void transcript_add(GString *transcript, const void *data, size_t size);

void assert_sound_error(const struct error *error);

/* Takes over @value, which must survive being written and read again. */
void assert_sound_json(json_t *value);
