/*
 * sandlot-http, run again to work on images' files. They belong to ids that only a user namespace like the
 * launcher's can reach, and a process with threads cannot take one. Its tasks:
 *
 *   layers MAX_BYTES   in a workshop: unpack SOURCE_FOLDER, which is in skopeo's "dir" format
 *   tar MAX_BYTES      in a workshop: unpack the root on standard input
 *   rootless CONTEXT CONTAINERFILE PODMAN...   in a workshop: as in rootless.h
 *   sweep              in a state directory: remove the scratch folders that nobody holds
 *
 * The first two leave the image's id in ID_FILE and, unless the state directory has it, the image in
 * IMAGE_FOLDER. On failure it prints the reason, and its status is the error's kind plus WORKER_FAILED.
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
