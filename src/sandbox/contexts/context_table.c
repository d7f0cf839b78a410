#include "sandbox/contexts/context_table.h"

#include <sys/eventfd.h>

#include "sandbox/core/saved_contexts.h"

enum {
	MAX_OF_A_KIND = 32
};

const char *const context_kind_names[KIND_SHELL + 1] = { "context", "shell" };

static void context_clear(void *pointer)
{
	struct context *context = pointer;
	driver_free(context->interpreter.driver);
	close_fd(&context->interpreter.interrupt_fd);
	g_free(context->interpreter.cwd);
	g_free(context->shown_cwd);
	g_free(context->first_cwd);
	g_free(context->id);
}

void context_release(void *context)
{
	g_atomic_rc_box_release_full(context, context_clear);
}

static struct context *context_new(const struct context_name *name, const char *cwd, struct error *error)
{
	int interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (interrupt_fd < 0) {
		error_set_errno(error, "make a %s", context_kind_names[name->kind]);
		return NULL;
	}
	struct context *context = g_atomic_rc_box_new0(struct context);
	context->kind = name->kind;
	context->created_us = g_get_real_time();
	context->id = g_strdup(name->id);
	context->first_cwd = g_strdup(cwd);
	context->shown_cwd = g_strdup(cwd);
	context->interpreter.language = name->language;
	context->interpreter.cwd = g_strdup(cwd);
	context->interpreter.interrupt_fd = interrupt_fd;
	return context;
}

static void *table_new(void)
{
	struct context_table *table = g_new0(struct context_table, 1);
	g_mutex_init(&table->lock);
	table->contexts = g_ptr_array_new_with_free_func(context_release);
	return table;
}

static void table_free(void *pointer)
{
	struct context_table *table = pointer;
	g_ptr_array_unref(table->contexts);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static void table_list_waiting(void *pointer, GArray *pids)
{
	struct context_table *table = pointer;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		if (!context->busy && context->interpreter.driver)
			g_array_append_val(pids, context->interpreter.driver->interpreter.pid);
	}
}

bool context_is_default(enum context_kind kind, const char *id)
{
	return kind == KIND_CONTEXT && g_str_equal(id, DEFAULT_CONTEXT);
}

static int check_count_limit(const struct context_table *table, enum context_kind kind, struct error *error)
{
	unsigned count = 0;
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		count += context->kind == kind && !context_is_default(kind, context->id);
	}
	if (count < MAX_OF_A_KIND)
		return 0;
	return fail(error, ERROR_CONFLICT, "a sandbox may have at most %d %ss; delete one first",
		    MAX_OF_A_KIND, context_kind_names[kind]);
}

static int check_language(const struct box_view *view, const struct language *language, struct error *error)
{
	if (!language->context_command[0])
		return fail(error, ERROR_INVALID, "%s has no contexts: run it without `context`",
			    language->name);
	return launch_check_language(view, language, error);
}

static struct context *add_context(struct context_table *table, const struct box_view *view,
				   const struct context_name *name, const char *cwd, struct error *error)
{
	if (check_language(view, name->language, error) < 0 ||
	    (!context_is_default(name->kind, name->id) && check_count_limit(table, name->kind, error) < 0))
		return NULL;
	struct context *context = context_new(name, cwd, error);
	if (context)
		g_ptr_array_add(table->contexts, context);
	return context;
}

static int save_table(const struct context_table *table, const struct sandbox_use *use, struct error *error)
{
	json_t *saved = json_array();
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		json_array_append_new(saved,
				      json_pack("{sb so ss so sb sI}", "shell", context->kind == KIND_SHELL,
						"id", text_or_null(context->id), "language",
						context->interpreter.language->name, "cwd",
						text_or_null(context->first_cwd), "used", context->used,
						"created_us", (json_int_t)context->created_us));
	}
	return saved_contexts_store(use, saved, error);
}

/* A failure to save is ignored: on a full disk, the caller needs a shell to free some space. */
static void save_table_if_possible(const struct context_table *table, const struct sandbox_use *use)
{
	save_table(table, use, &(struct error){ 0 });
}

/* An entry that cannot be read is passed over. */
static int load_saved_context(struct context_table *table, json_t *entry, struct error *error)
{
	struct context_name name;
	const char *language;
	const char *cwd;
	int shell;
	int used;
	if (json_unpack(entry, "{sb ss ss ss sb}", "shell", &shell, "id", &name.id, "language", &language,
			"cwd", &cwd, "used", &used) < 0)
		return 0;
	name.kind = shell ? KIND_SHELL : KIND_CONTEXT;
	name.language = language_named(language, error);
	struct context *context = name.language ? context_new(&name, cwd, error) : NULL;
	if (!context)
		return name.language ? -1 : 0;
	context->used = used;
	context->inherited = true;
	context->created_us = json_integer_value(json_object_get(entry, "created_us")) ?: context->created_us;
	if (used)
		context->interpreter.unreported_loss =
			json_is_true(json_object_get(entry, "copied"))
				? "was not copied along with the files"
				: "ended when the sandbox was stopped, rolled back or rebuilt";
	g_ptr_array_add(table->contexts, context);
	return 0;
}

static int load_saved_contexts(struct context_table *table, const struct sandbox_use *use,
			       struct error *error)
{
	g_autoptr(json_t) saved =
		sandbox_use_follows_loss(use) ? saved_contexts_load(use->sandbox, error) : json_array();
	size_t index;
	json_t *entry;
	json_array_foreach(saved, index, entry) {
		if (load_saved_context(table, entry, error) < 0) {
			g_ptr_array_set_size(table->contexts, 0);
			return -1;
		}
	}
	return saved ? 0 : -1;
}

struct context_table *context_table_of(const struct sandbox_use *use, struct error *error)
{
	static const struct instance_data_kind kind = { table_new, table_free, table_list_waiting };
	struct context_table *table = instance_data_get(use, &kind);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	if (!table->is_loaded && load_saved_contexts(table, use, error) < 0)
		return NULL;
	table->is_loaded = true;
	return table;
}

struct context *context_table_find(struct context_table *table, const struct sandbox_use *use,
				   struct context_name name, bool make_shell, struct error *error)
{
	bool by_language = context_is_default(name.kind, name.id);
	if (name.kind == KIND_SHELL)
		name.language = LANGUAGE_BASH;
	else if (!name.language)
		name.language = use->view.spec->language;
	for (unsigned i = 0; i < table->contexts->len; i++) {
		struct context *context = table->contexts->pdata[i];
		if (context->kind == name.kind && g_str_equal(context->id, name.id) &&
		    (!by_language || context->interpreter.language == name.language))
			return context;
	}

	if (by_language || (name.kind == KIND_SHELL && make_shell))
		return add_context(table, &use->view, &name, sandbox_spec_workdir(use->view.spec), error);
	error_set(error, ERROR_NOT_FOUND, "there is no %s \"%.128s\"", context_kind_names[name.kind],
		  name.id);
	return NULL;
}

struct context *context_table_create(struct context_table *table, const struct sandbox_use *use,
				     const struct context_name *name, const char *cwd, struct error *error)
{
	struct context *context = add_context(table, &use->view, name, cwd, error);
	if (!context || save_table(table, use, error) == 0)
		return context;
	g_ptr_array_remove(table->contexts, context);
	return NULL;
}

int context_table_steal(struct context_table *table, const struct sandbox_use *use, struct context *context,
			bool replace, struct error *error)
{
	unsigned index = 0;
	g_ptr_array_find(table->contexts, context, &index);
	if (replace) {
		struct context_name same = { context->kind, context->id, context->interpreter.language };
		struct context *successor = context_new(&same, context->first_cwd, error);
		if (!successor)
			return -1;
		g_ptr_array_insert(table->contexts, (int)index + 1, successor);
	}
	g_ptr_array_steal_index(table->contexts, index);
	save_table_if_possible(table, use);
	return 0;
}

void context_table_mark_used(struct context_table *table, const struct sandbox_use *use,
			     struct context *context)
{
	if (context->used)
		return;
	context->used = true;
	save_table_if_possible(table, use);
}
