/* A tool's result as it is put together: text first, then images and links. */
#pragma once

#include "sandbox/core/use.h"

/* Some clients drop a streamed message of 1 MiB or more. */
enum {
	ANSWER_MAX_BYTES = 960 << 10,
	ANSWER_IMAGE_BYTES = 700 << 10, /* of base64, for all images together */
	ANSWER_MAX_IMAGES = 8,
	ANSWER_MAX_LINKS = 10,
};

struct answer {
	GString *text; /* need not be UTF-8 */
	json_t *images;
	json_t *links;
	size_t image_bytes;
	json_t *structured; /* an object, or NULL. Not sent by default, so the text must be complete */
	bool failed;
};

struct answer answer_new(void);
void answer_clear(struct answer *answer);

/* Adds a line of text, beginning a new one first if need be. */
void answer_line(struct answer *answer, const char *format, ...) printf_like(2);

/*
 * Adds an image, unless the answer has it already. False if there is no room, or if @base64 is not an image
 * of that type.
 */
bool answer_image(struct answer *answer, const char *mime_type, const char *base64);

/*
 * Attaches the file at the absolute @path: as an image if it is one and there is room, else as a resource
 * link. Returns whether it became an image.
 */
bool answer_file(struct answer *answer, const struct sandbox_use *use, const char *path, uint64_t size);

json_t *answer_to_json(const struct answer *answer, bool with_links, bool with_structured);

/* A whole result that says only what went wrong. */
json_t *answer_failure(const char *message);
