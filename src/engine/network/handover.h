/* The frames between the engine and its gateway, a process that it starts when a sandbox first calls out. */
#pragma once

#include "engine/network/policy.h"

#define GATEWAY_PROGRAM "sandlot-http"
#define GATEWAY_ARGUMENT "--gateway"

enum tool {
	TOOL_PIP,
	TOOL_NPM,
	TOOL_APT,
	TOOL_COUNT
};

struct handover {
	struct policy policy;
	enum tool expected; /* whose indexes are about to be wanted; or TOOL_COUNT */
};

/*
 * The gateway's standard input is its socket. A handover arrives there with these descriptors, and the
 * gateway serves that sandbox until either side closes the channel.
 */
enum {
	HANDOVER_CHANNEL,
	HANDOVER_PROXY,
	HANDOVER_RESOLVER,
	HANDOVER_FD_COUNT
};

/* Gateway to engine, on the channel. A refusal is sent before the sandbox hears of it. */
struct gateway_note {
	enum {
		NOTE_READY,
		NOTE_FAILED,  /* in place of NOTE_READY */
		NOTE_REFUSAL, /* the message is a hint */
	} kind;
	int64_t time_us;
	struct error error;
};
