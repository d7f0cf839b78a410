/*
 * The image worker: sandlot-http, run again to work on images' files. They belong to ids that only a user
 * namespace like the launcher's can reach, and a process with threads cannot enter one. Its tasks, of which
 * the first three run in a staging folder and the last in a state directory:
 *
 *   layers MAX_BYTES   unpack SOURCE_FOLDER, which is in skopeo's "dir" format
 *   tar MAX_BYTES      unpack the root on standard input
 *   rootless CONTEXT CONTAINERFILE PODMAN...   see rootless.h
 *   sweep              remove the scratch folders that nobody has locked
 *
 * The first two leave the image's id in ID_FILE and, unless the state directory has it, the image in
 * IMAGE_FOLDER. On failure the worker prints the reason, and exits with the error's kind plus WORKER_FAILED.
 */
#pragma once

#define IMAGE_WORKER_ARGUMENT "--image-worker"
#define SOURCE_FOLDER "source"
#define IMAGE_FOLDER "unpacked"
#define ID_FILE "id"

enum {
	WORKER_FAILED = 64
};

int image_worker_main(char **arguments);
