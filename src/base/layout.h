/* The user, paths and addresses that are the same inside every sandbox. */
#pragma once

#define SANDBOX_USER "user"
#define SANDBOX_UID 1000
#define SANDBOX_HOSTNAME "sandlot"

#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_HOME "/home/" SANDBOX_USER
#define SANDBOX_DAYTONA_HOME "/home/daytona" /* a link to SANDBOX_HOME, for Daytona's programs */

/* Read-only: the guest, the drivers, and the list of paths that Landlock lets code write to. */
#define SANDBOX_RUNTIME "/run/sandlot"
#define SANDBOX_WRITABLE_LIST SANDBOX_RUNTIME "/writable"

/* A run's script and report are in a folder here, named after its tag. */
#define SANDBOX_CODE "/run/code"
#define SANDBOX_REPORT_NAME ".report"
/* Every file but the script that drivers and interpreters put in a run's folder. */
#define SANDBOX_DRIVER_FILES                                                                                 \
	SANDBOX_REPORT_NAME, SANDBOX_REPORT_NAME ".cjs", "program", "package.json", "__pycache__"
/*
 * If a run's folder has other files too, the guest starts the report with this line, and leaves the folder
 * for the host to remove.
 */
#define SANDBOX_FILES_LEFT_LINE "{\"type\":\"files_left\"}\n"

/* Podman marks its containers with this file. */
#define CONTAINER_MARK "/run/.containerenv"

/* The guest's argument when Podman starts it. */
#define GUEST_IN_CONTAINER "contained"

/* Egress: the host listens at these addresses on the sandbox's loopback. */
#define SANDBOX_PROXY_PORT 47100
#define SANDBOX_PROXY_URL "http://127.0.0.1:47100"
#define SANDBOX_RESOLVER "127.0.0.53"

/* The addresses on the interface that a sandbox has while its network is `open`. */
#define TAP_ADDRESS "169.254.73.2"
#define TAP_GATEWAY "169.254.73.1"
#define TAP_NETMASK "255.255.255.252"

/* The sockets that listen at SANDBOX_PROXY_PORT and SANDBOX_RESOLVER. */
enum {
	EGRESS_PROXY,
	EGRESS_RESOLVER,
	EGRESS_COUNT
};
