/* Private to this folder: laying one tar over an image's root. */
#pragma once

#include <archive.h>

#include "images/import/root.h"

typedef struct archive archive_reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(archive_reader, archive_read_free)

/* One that undoes any compression that images use, and runs no other program. It has no format yet. */
struct archive *archive_reader_new(void);

/* Returns the SHA-256, in hex, of the tar at @fd once it is decompressed. */
char *layer_apply(struct root *root, int fd, struct error *error);

/* Fails if one image may not have that many. */
int layers_check_count(size_t count, struct error *error);
