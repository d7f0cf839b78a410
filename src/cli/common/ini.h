/*
 * The settings file: the one that SANDLOT_CONFIG names, else sandlot/sandlot.ini in the user's configuration
 * folder.
 */
#pragma once

#include "base/error.h"

/* @key is in lower case, with dashes for underscores. */
typedef int ini_key_handler(const char *path, const char *key, const char *value, void *user,
			    struct error *error);

/* Passes on each key of the [sandlot] group. It is no error for the default file to be absent. */
int ini_read(ini_key_handler *on_key, void *user, struct error *error);
