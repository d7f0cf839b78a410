#include "backend/image.h"

#include <string.h>

#include "base/cleanup.h"

struct image *image_new(void)
{
	struct image *image = g_atomic_rc_box_new0(struct image);
	image->lock_fd = -1;
	return image;
}

struct image *image_ref(const struct image *image)
{
	return image ? g_atomic_rc_box_acquire((struct image *)image) : NULL;
}

static void image_clear(void *pointer)
{
	struct image *image = pointer;
	g_free(image->root);
	g_strfreev(image->env);
	g_free(image->home);
	g_free(image->workdir);
	g_free(image->python);
	close_fd(&image->lock_fd);
}

void image_unref(struct image *image)
{
	if (image)
		g_atomic_rc_box_release_full(image, image_clear);
}

struct image *image_copy_unlocked(const struct image *image)
{
	struct image *copy = image_new();
	copy->key = image->key;
	copy->root = g_strdup(image->root);
	copy->env = g_strdupv(image->env);
	copy->home = g_strdup(image->home);
	copy->workdir = g_strdup(image->workdir);
	copy->python = g_strdup(image->python);
	copy->starts_warm = image->starts_warm;
	copy->fills_workspace = image->fills_workspace;
	return copy;
}

char **image_environment(const struct image *image, char **base)
{
	/* An image's root is writable, so npm needs no separate folder to install in. */
	char **env =
		g_environ_unsetenv(g_environ_unsetenv(g_strdupv(base), "NPM_CONFIG_PREFIX"), "NODE_PATH");
	/* The image may have no bash. */
	env = g_environ_unsetenv(env, "SHELL");
	for (char **variable = image->env; *variable; variable++) {
		g_autofree char *name = g_strndup(*variable, strcspn(*variable, "="));
		/* No proxy but the sandbox's own can be reached. */
		bool is_proxy = g_str_has_suffix(name, "_proxy") || g_str_has_suffix(name, "_PROXY");
		env = g_environ_setenv(env, name, *variable + strlen(name) + 1, !is_proxy);
	}
	return env;
}
