/*
 * The advice that ends a hint: what a caller can do about a limit or a refusal. Its wording depends on the
 * door by which the caller came.
 */
#pragma once

enum door {
	DOOR_UNKNOWN,    /* gets advice that names no option or field of a door */
	DOOR_CLI,        /* with a sandbox of its own */
	DOOR_CLI_CLIENT, /* with a sandbox on a server */
	DOOR_REST,
	DOOR_MCP,
	DOOR_E2B,
	DOOR_DAYTONA,
	DOOR_COUNT
};

enum remedy_kind {
	REMEDY_NONE,
	REMEDY_MORE_TIME,
	REMEDY_MORE_MEMORY,
	REMEDY_MORE_DISK,
	REMEDY_MORE_PROCESSES,
	REMEDY_ALLOW_HOST,         /* the subject is the host */
	REMEDY_ALLOW_PRIVATE_HOST, /* the subject is the host and its port */
	REMEDY_ENABLE_NETWORK,     /* the subject is the host */
	REMEDY_OPEN_NETWORK,       /* the subject is the host */
	REMEDY_ALLOW_PACKAGES,
	REMEDY_INSTALL_ON_HOST, /* the subject is a Debian package */
	REMEDY_COUNT
};

/* It holds no pointer, so the gateway can send one in a frame. */
struct remedy {
	enum remedy_kind kind;
	char subject[272];
};

/* Returns @sentence, which says what happened, with the remedy added. The caller frees it. */
char *remedy_append(const char *sentence, const struct remedy *remedy, enum door door);
