/* How IMAGES_FOLDER is laid out, for catalogue.c, which reads it, and import/, which changes it. */
#pragma once

#include "images/images.h"

#define NAMES_FILE "names.json"       /* from each name to an id */
#define DESCRIPTION_FILE "image.json" /* beside an image's root */
#define ID_PREFIX "sha256:"

/* The canonical form of a name: with a tag, and without the registries that Docker and Podman assume. */
char *image_name_parse(const char *given, struct error *error);

json_t *catalogue_read_names(const char *home, struct error *error);

/* Returns the id, in hex, that @name stands for. *@matched, if not NULL, gets its key in @names, or NULL. */
char *catalogue_resolve(const char *home, json_t *names, const char *name, char **matched,
			struct error *error);
