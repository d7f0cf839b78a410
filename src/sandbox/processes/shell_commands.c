#include "sandbox/processes/shell_commands.h"

#include "sandbox/contexts/contexts.h"

struct background *shell_command_start(const struct sandbox_use *use, struct run_request *request,
				       struct background_options options, struct error *error)
{
	size_t size = 0;
	const char *text = g_bytes_get_data(request->command, &size);
	g_autoptr(json_t) note =
		json_pack("{ss so}", "shell", request->shell, "command", text_to_json(text, size));
	options.note = note;
	return background_start(use, request, &options, error);
}

json_t *shell_command_text(const struct background *command)
{
	return json_object_get(background_note(command), "command");
}

static bool is_in_shell(const struct background *process, const char *shell)
{
	return g_strcmp0(json_string_value(json_object_get(background_note(process), "shell")), shell) == 0;
}

struct background *shell_command_find(const struct sandbox_use *use, const char *shell, const char *id)
{
	g_autoptr(background_t) process = background_find(use, id, &(struct error){ 0 });
	return process && is_in_shell(process, shell) ? g_steal_pointer(&process) : NULL;
}

GPtrArray *shell_commands_list(const struct sandbox_use *use, const char *shell)
{
	GPtrArray *processes = background_list(use);
	for (unsigned i = processes->len; i-- > 0;)
		if (!is_in_shell(processes->pdata[i], shell))
			g_ptr_array_remove_index(processes, i);
	return processes;
}

int shell_delete_with_commands(const struct sandbox_use *use, const char *shell, struct error *error)
{
	if (contexts_delete(use, &(struct context_name){ KIND_SHELL, shell }, error) < 0)
		return -1;
	g_autoptr(GPtrArray) commands = shell_commands_list(use, shell);
	for (unsigned i = 0; i < commands->len; i++)
		background_remove(use, commands->pdata[i]);
	return 0;
}
