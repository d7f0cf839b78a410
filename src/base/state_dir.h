/* What is where in a state directory. */
#pragma once

/* Temporary folders. One that no live process has locked is left over from a crash, and is removed. */
#define SCRATCH_FOLDER "scratch"
/* The files of long-lived sandboxes, in a folder for each, named by its id. */
#define SANDBOXES_FOLDER "sandboxes"

/* Each snapshot or volume is a folder named by its id, with its files in the subfolder STORED_FILES. */
#define SNAPSHOTS_FOLDER "snapshots"
#define VOLUMES_FOLDER "volumes"
#define STORED_FILES "files"

#define IMAGES_FOLDER "images"
/* In an image's folder, this holds its files. In a sandbox's, it is the overlay's upper layer. */
#define IMAGE_ROOT_NAME "root"
/* In the folder of a sandbox that runs on an image, this file holds the image's id. */
#define IMAGE_PIN_NAME "image"
