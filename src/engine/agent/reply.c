#include "engine/agent/reply.h"

#include <string.h>

#define END_OF_THOUGHTS "</think>"

enum {
	MIN_FENCE = 3,
	SUMMARY_CHARACTERS = 2000
};

static const struct language *language_of_tag(const char *info)
{
	info += strspn(info, " \t");
	g_autofree char *tag = g_strndup(info, strcspn(info, " \t"));
	const struct language *language = language_named(tag, &(struct error){ 0 });
	return language == LANGUAGE_PYTHON || language == LANGUAGE_BASH ? language : NULL;
}

static bool closes_block(const char *line, size_t indent, size_t fence)
{
	size_t own_indent = strspn(line, " ");
	size_t own_fence = strspn(line + own_indent, "`");
	const char *rest = line + own_indent + own_fence;
	return own_indent < indent + 4 && own_fence >= fence && !rest[strspn(rest, " \t")];
}

/* Takes the block that opens at @lines, and returns the line after it. One that was cut off must not run. */
static char **take_block(struct reply *reply, char **lines, size_t indent, size_t fence)
{
	const struct language *language = language_of_tag(*lines + indent + fence);
	g_autoptr(GString) code = g_string_new(NULL);
	for (lines++; *lines && !closes_block(*lines, indent, fence); lines++)
		g_string_append_printf(code, "%s\n", *lines + MIN(indent, strspn(*lines, " ")));
	if (!*lines)
		return lines;
	if (language && !reply->language) {
		reply->language = language;
		reply->code = g_steal_pointer(&code);
	}
	return lines + 1;
}

static void take_verdict(struct reply *reply, const char *prose)
{
	static const char *const marks[] = {
		[VERDICT_COMPLETED] = "[TASK_COMPLETED", [VERDICT_FAILED] = "[TASK_FAILED"
	};
	for (enum verdict verdict = VERDICT_FAILED; verdict > VERDICT_NONE && !reply->verdict; verdict--) {
		const char *found = strstr(prose, marks[verdict]);
		if (!found)
			continue;
		const char *words = found + strlen(marks[verdict]);
		words += strspn(words, ": ");
		const char *end = strrchr(words, ']') ?: words + strlen(words);
		reply->verdict = verdict;
		reply->summary = g_strstrip(g_utf8_substring(
			words, 0, MIN(g_utf8_strlen(words, end - words), SUMMARY_CHARACTERS)));
	}
}

struct reply reply_parse(const char *text)
{
	/* A reasoning model tries out code that it does not mean to run. */
	const char *thoughts_end = strstr(text, END_OF_THOUGHTS);
	if (g_str_has_prefix(text + strspn(text, " \r\n"), "<think>"))
		text = thoughts_end ? thoughts_end + strlen(END_OF_THOUGHTS) : "";
	g_auto(GStrv) lines = g_regex_split_simple("\r?\n", text, G_REGEX_RAW, 0);

	struct reply reply = { 0 };
	g_autoptr(GString) prose = g_string_new(NULL);
	for (char **line = lines; *line;) {
		size_t indent = strspn(*line, " ");
		size_t fence = strspn(*line + indent, "`");
		if (fence >= MIN_FENCE && !strchr(*line + indent + fence, '`'))
			line = take_block(&reply, line, indent, fence);
		else
			g_string_append_printf(prose, "%s\n", *line++);
	}
	/* Small models repeat their instructions, and mean nothing by it. */
	g_string_replace(prose, COMPLETED_FORM, "", 0);
	g_string_replace(prose, FAILED_FORM, "", 0);
	take_verdict(&reply, prose->str);
	if (reply.verdict == VERDICT_FAILED && reply.code) {
		g_string_free(g_steal_pointer(&reply.code), TRUE);
		reply.language = NULL;
	}
	return reply;
}

void reply_clear(struct reply *reply)
{
	if (reply->code)
		g_string_free(reply->code, TRUE);
	g_free(reply->summary);
}
