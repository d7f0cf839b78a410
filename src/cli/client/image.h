/* `sandlot image`, on the state directory or on a server. */
#pragma once

#include "cli/client/rest_client.h"
#include "images/images.h"

int image_policy_from_options(struct image_policy *policy, const struct options *options,
			      struct error *error);

/* As images_add. An archive or a build's context is on this machine, and is sent. */
json_t *image_add_on_server(const struct rest_client *client, const struct image_params *params,
			    struct error *error);
