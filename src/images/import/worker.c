#include "images/import/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/fork.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "images/catalogue.h"
#include "images/import/layer.h"
#include "images/import/rootfs_prepare.h"
#include "images/import/rootless.h"
#include "launcher/ids/identity.h"
#include "launcher/storage/folder.h"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

enum {
	MAX_DOCUMENT_BYTES = 4 << 20
};

static const char *text_of(const json_t *object, const char *member)
{
	return json_string_value(json_object_get(object, member)) ?: "";
}

/* The file that a descriptor of the manifest names. */
static char *path_of_blob(const json_t *descriptor, struct error *error)
{
	const char *digest = text_of(descriptor, "digest");
	if (g_regex_match_simple("^" ID_PREFIX "[0-9a-f]{64}\\z", digest, 0, 0))
		return g_build_filename(SOURCE_FOLDER, digest + strlen(ID_PREFIX), NULL);
	error_set(error, ERROR_INVALID, "the image's manifest is neither OCI's nor Docker's second version");
	return NULL;
}

static json_t *read_document(const char *path, char **digest, struct error *error)
{
	g_autofree char *text = g_malloc(MAX_DOCUMENT_BYTES);
	ssize_t size = read_text_at(AT_FDCWD, path, text, MAX_DOCUMENT_BYTES);
	json_t *document = size < 0 ? NULL : json_loadb(text, (size_t)size, 0, NULL);
	if (!document)
		error_set(error, ERROR_INVALID,
			  "the image's manifest and configuration must be JSON of at most 4 MiB");
	else if (digest)
		*digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, size);
	return document;
}

static int make_root(struct root *root, struct error *error)
{
	if (mkdir(IMAGE_FOLDER, 0700) < 0 || mkdir(IMAGE_FOLDER "/" IMAGE_ROOT_NAME, 0755) < 0 ||
	    (root->fd = open(IMAGE_FOLDER "/" IMAGE_ROOT_NAME, O_DIRECTORY | O_CLOEXEC)) < 0)
		return fail_errno(error, "make the image's folder");
	return 0;
}

static int finish_image(struct root *root, const json_t *config, struct error *error)
{
	g_autoptr(json_t) description = rootfs_prepare(root, config, error);
	if (!description)
		return -1;
	/*
	 * Flushed, since the image is about to get a name, which must not survive a crash without its files.
	 */
	if (json_dump_file(description, IMAGE_FOLDER "/" DESCRIPTION_FILE, JSON_COMPACT) < 0 ||
	    syncfs(root->fd) < 0)
		return fail_errno(error, "save the image");
	return 0;
}

static int write_id(const char *id, struct error *error)
{
	return create_file_at(AT_FDCWD, ID_FILE, 0644, id, strlen(id)) < 0
		       ? fail_errno(error, "save the image's id")
		       : 0;
}

/* The id covers only the configuration. Without this check, any image could pass itself off as another. */
static int apply_checked(struct root *root, const json_t *descriptor, const json_t *expected,
			 struct error *error)
{
	g_autofree char *path = path_of_blob(descriptor, error);
	if (!path)
		return -1;
	cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(error, "open a layer");
	g_autofree char *digest = layer_apply(root, fd, error);
	if (!digest)
		return -1;
	g_autofree char *found = g_strconcat(ID_PREFIX, digest, NULL);
	if (g_strcmp0(json_string_value(expected), found) != 0)
		return fail(error, ERROR_INVALID,
			    "a layer is not the one that the image's configuration names");
	return 0;
}

static int unpack_layers(struct root *root, struct error *error)
{
	g_autofree char *id = NULL;
	g_autoptr(json_t) manifest = read_document(SOURCE_FOLDER "/manifest.json", NULL, error);
	g_autofree char *path = manifest ? path_of_blob(json_object_get(manifest, "config"), error) : NULL;
	g_autoptr(json_t) configuration = path ? read_document(path, &id, error) : NULL;
	if (!configuration || write_id(id, error) < 0)
		return -1;
	g_autofree char *existing = g_build_filename("../..", IMAGES_FOLDER, id, NULL);
	if (faccessat(AT_FDCWD, existing, F_OK, AT_EACCESS) == 0)
		return 0;

	const char *system = text_of(configuration, "os");
	const char *architecture = text_of(configuration, "architecture");
	if (!g_str_equal(system, "linux") || !g_str_equal(architecture, ARCHITECTURE))
		return fail(error, ERROR_INVALID,
			    "the image is for %.40s/%.40s, and this machine is linux/" ARCHITECTURE, system,
			    architecture);
	const json_t *layers = json_object_get(manifest, "layers");
	const json_t *digests = json_object_get(json_object_get(configuration, "rootfs"), "diff_ids");
	if (layers_check_count(json_array_size(layers), error) < 0)
		return -1;
	if (json_array_size(layers) != json_array_size(digests))
		return fail(error, ERROR_INVALID,
			    "the image's manifest and configuration disagree about its layers");

	if (make_root(root, error) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(layers); i++)
		if (apply_checked(root, json_array_get(layers, i), json_array_get(digests, i), error) < 0)
			return -1;
	return finish_image(root, json_object_get(configuration, "config"), error);
}

static int unpack_tar(struct root *root, struct error *error)
{
	g_autofree char *id = make_root(root, error) < 0 ? NULL : layer_apply(root, STDIN_FILENO, error);
	return !id || write_id(id, error) < 0 ? -1 : finish_image(root, NULL, error);
}

static int run_task(char **arguments, struct identity *identity, struct error *error)
{
	if (identity_assume(identity, error) < 0)
		return -1;
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	umask(022);
	if (!arguments[1]) {
		cleanup_fd int state_fd = open(".", O_PATH | O_CLOEXEC);
		folders_sweep(state_fd);
		while (wait(NULL) > 0)
			continue;
		return 0;
	}
	struct root root = { .range = identity->range,
			     .max_bytes = g_ascii_strtoull(arguments[1], NULL, 10) };
	return g_str_equal(arguments[0], "tar") ? unpack_tar(&root, error) : unpack_layers(&root, error);
}

static int report_failure(const struct error *error)
{
	fprintf(stderr, "%s\n", error->message);
	return WORKER_FAILED + (int)error->kind;
}

int image_worker_main(char **arguments)
{
	struct error error;
	if (g_str_equal(arguments[0], ROOTLESS_TASK) && g_strv_length(arguments) > 3) {
		int status = rootless_run(arguments[1], arguments[2], arguments + 3, &error);
		return status < 0 ? report_failure(&error) : status;
	}
	struct identity identity = identity_choose(true);
	cleanup_pair int go[2] = { -1, -1 };
	pid_t pid = pipe2(go, O_CLOEXEC) < 0 ? -1 : fork_into(CLONE_NEWUSER, NULL);
	if (pid < 0) {
		fail_user_namespace(&error, "create one");
		return report_failure(&error);
	}
	if (pid == 0) {
		close_fd(&go[1]);
		_exit(read(go[0], &(char){ 0 }, 1) != 1            ? 1
		      : run_task(arguments, &identity, &error) < 0 ? report_failure(&error)
								   : 0);
	}
	if (identity_map_launcher(&identity, pid, &error) < 0)
		return report_failure(&error);
	int status = 0;
	if (write(go[1], "", 1) < 0 || waitpid(pid, &status, 0) < 0)
		return 1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
