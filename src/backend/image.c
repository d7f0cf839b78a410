#include "backend/image.h"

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

static void clear(void *pointer)
{
	struct image *image = pointer;
	g_free(image->root);
	g_strfreev(image->env);
	g_free(image->home);
	g_free(image->python);
	close_fd(&image->lock_fd);
}

void image_unref(struct image *image)
{
	if (image)
		g_atomic_rc_box_release_full(image, clear);
}

struct image *image_copy_unheld(const struct image *image)
{
	struct image *copy = image_new();
	copy->key = image->key;
	copy->root = g_strdup(image->root);
	copy->env = g_strdupv(image->env);
	copy->home = g_strdup(image->home);
	copy->python = g_strdup(image->python);
	copy->starts_warm = image->starts_warm;
	return copy;
}
