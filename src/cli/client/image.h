/* `sandlot image`, on the state directory or on a server. */
#pragma once

#include "cli/client/rest_client.h"
#include "images/import/import.h"

/* Reads --max-image-size and --image-rights. */
int image_policy_from_options(struct image_policy *policy, const struct options *options,
			      struct error *error);

/* As images_add, but on a server. An archive or a build's context is read on this machine, and sent. */
json_t *image_add_on_server(const struct rest_client *client, const struct image_params *params,
			    struct error *error);
