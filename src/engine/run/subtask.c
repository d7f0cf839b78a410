#include "engine/run/subtask.h"

#include "engine/run/exec_process.h"
#include "engine/run/perform.h"

int subtask_perform(const struct box_view *view, const struct run_request *request,
		    const struct run_io *caller_io, enum subtask_output output, struct run_result *result,
		    struct error *error)
{
	struct run_io io = { RUN_IO_INIT, .user = caller_io->user };
	io.on_output = output == SUBTASK_STREAMED ? caller_io->on_output : NULL;
	io.backpressure_fd = caller_io->backpressure_fd;
	io.on_quiet = caller_io->on_quiet;
	io.quiet_ms = caller_io->quiet_ms;
	io.run_control_fd = caller_io->run_control_fd;
	io.hangup_fd = caller_io->hangup_fd;

	struct run_request without_file_list = *request;
	without_file_list.skip_file_list = true;
	struct run run = { .view = view, .request = &without_file_list, .io = &io, .result = result };
	return run_perform(&run, execute_process, NULL, error);
}
