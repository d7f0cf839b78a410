/*
 * A reply is Markdown, mixed with reasoning in which the model tries out code that it does not mean to run.
 * Many chat templates put the tag that opens the reasoning in the prompt, so only the closing tag is seen.
 */
#include "engine/agent/reply.h"

#include <string.h>

#define REASONING_TAG "</?(?:think|thinking|thought|reasoning|seed:think)>|\\[/?(?-i:THINK)\\]"

enum {
	MIN_FENCE = 3,
	SUMMARY_CHARACTERS = 2000
};

struct parser {
	char **lines;     /* those still to be read */
	const char *rest; /* what is left of the first of them */
	GRegex *tags;
	GString *prose;
	struct reply reply;
};

struct tag {
	const char *start; /* NULL if there is none */
	const char *end;
	bool closes;
};

struct fence {
	size_t indent;
	size_t length; /* 0 if the line has none */
	char mark;
	const char *info; /* what follows the marks and any blanks */
};

static void next_line(struct parser *parser)
{
	parser->rest = *++parser->lines;
}

/* The first reasoning tag in @line. One between quotes is only being talked about. */
static struct tag find_tag(const struct parser *parser, const char *line)
{
	g_autoptr(GMatchInfo) match = NULL;
	for (g_regex_match(parser->tags, line, 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		int start;
		int end;
		g_match_info_fetch_pos(match, 0, &start, &end);
		if (start == 0 || !strchr("`'\"", line[start - 1]) || line[end] != line[start - 1] ||
		    g_str_has_prefix(line + end, "```"))
			return (struct tag){ line + start, line + end, line[start + 1] == '/' };
	}
	return (struct tag){ 0 };
}

static struct fence fence_of(const char *line)
{
	struct fence fence = { .indent = strspn(line, " \t") };
	fence.mark = line[fence.indent];
	size_t length = strspn(line + fence.indent, fence.mark == '~' ? "~" : "`");
	fence.length = length >= MIN_FENCE ? length : 0;
	fence.info = line + fence.indent + length;
	fence.info += strspn(fence.info, " \t");
	return fence;
}

/* Whether @fence has the mark, length and indent to close the block that @opening began. */
static bool is_same_level(const struct fence *fence, const struct fence *opening)
{
	return fence->mark == opening->mark && fence->length >= opening->length &&
	       fence->indent < opening->indent + 4;
}

static void drop_steps(struct reply *reply)
{
	while (reply->step_count > 0)
		g_bytes_unref(reply->steps[--reply->step_count].code);
}

/* All that came before a closing tag with no opening one was reasoning. */
static void start_over(struct parser *parser, const struct tag *closing)
{
	drop_steps(&parser->reply);
	parser->reply.flaw = FLAW_NONE;
	g_string_truncate(parser->prose, 0);
	parser->rest = closing->end;
}

static void skip_reasoning(struct parser *parser, const struct tag *opening)
{
	for (parser->rest = opening->end; parser->rest;) {
		struct tag tag = find_tag(parser, parser->rest);
		if (!tag.start) {
			next_line(parser);
			continue;
		}
		parser->rest = tag.end;
		if (tag.closes)
			return;
	}
}

static void note_flaw(struct reply *reply, enum flaw flaw)
{
	reply->flaw = MAX(reply->flaw, flaw);
}

static void add_block(struct reply *reply, const char *info, const GString *code)
{
	static const char *const quotations[] = { "text", "txt", "plaintext", "output", NULL };
	g_autofree char *name = g_ascii_strdown(info, (gssize)strcspn(info, " \t"));
	const struct language *language = language_named(name, &(struct error){ 0 });
	if (language != LANGUAGE_PYTHON && language != LANGUAGE_BASH)
		note_flaw(reply, g_strv_contains(quotations, name) ? FLAW_NONE : FLAW_UNRUNNABLE_BLOCK);
	else if (reply->step_count == REPLY_MAX_STEPS)
		note_flaw(reply, FLAW_TOO_MANY_STEPS);
	else
		reply->steps[reply->step_count++] =
			(struct step){ language, g_bytes_new(code->str, code->len) };
}

/*
 * Code may hold a reasoning tag as data, and a block may be left open when the reasoning ends. A closing tag
 * ends the reasoning if it begins its line, or if the block then turns out to have no fence that closes it.
 *
 * Code that writes Markdown holds blocks of its own, and models seldom lengthen the outer fence for them. By
 * Markdown's rules the first inner block would end the outer one, and the second would run as a step.
 */
static void read_block(struct parser *parser, const struct fence *opening)
{
	g_autoptr(GString) code = g_string_new(NULL);
	struct tag closing = { 0 };
	char **closing_line = NULL;
	bool has_opening_tag = false;
	size_t inner_blocks = 0; /* that are open */
	for (next_line(parser); parser->rest; next_line(parser)) {
		const char *line = parser->rest;
		struct fence fence = fence_of(line);
		bool closes_block = is_same_level(&fence, opening) && !fence.info[0];
		if (closes_block && inner_blocks == 0) {
			add_block(&parser->reply, opening->info, code);
			next_line(parser);
			return;
		}
		struct tag tag = find_tag(parser, line);
		has_opening_tag |= tag.start && !tag.closes;
		if (tag.closes && !has_opening_tag) {
			closing = tag;
			closing_line = parser->lines;
		}
		if (closing.start && (is_same_level(&fence, opening) || closing.start == line + fence.indent))
			break;
		inner_blocks -= closes_block;
		inner_blocks += is_same_level(&fence, opening) && g_ascii_isalpha(fence.info[0]) &&
				!strchr(fence.info, '`');
		g_string_append_printf(code, "%s\n", line + MIN(opening->indent, fence.indent));
	}
	note_flaw(&parser->reply, FLAW_UNRUNNABLE_BLOCK);
	if (closing.start) {
		parser->lines = closing_line;
		start_over(parser, &closing);
	}
}

static void read_prose(struct parser *parser, const struct tag *tag)
{
	size_t length = tag->start ? (size_t)(tag->start - parser->rest) : strlen(parser->rest);
	/* A block that shares its line with other words is no block to Markdown, but was meant as one. */
	if (g_strstr_len(parser->rest, (gssize)length, "```"))
		note_flaw(&parser->reply, FLAW_UNRUNNABLE_BLOCK);
	g_string_append_c(g_string_append_len(parser->prose, parser->rest, (gssize)length), '\n');
	if (!tag->start)
		next_line(parser);
	else if (tag->closes)
		start_over(parser, tag);
	else
		skip_reasoning(parser, tag);
}

/* Returns the words after @mark, or NULL. In the middle of a sentence, a verdict is only being talked about.
 */
static char *find_verdict(const char *prose, const char *mark)
{
	g_autofree char *pattern =
		g_strdup_printf("^[^\\w\\n]*\\[%s|\\[%s(?=[^\\n]*\\][^\\w\\n]*$|[^\\n\\]]*$)", mark, mark);
	g_autoptr(GRegex) verdicts = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	int offset;
	if (!g_regex_match(verdicts, prose, 0, &match) || !g_match_info_fetch_pos(match, 0, NULL, &offset))
		return NULL;
	const char *words = prose + offset + strspn(prose + offset, ": ");
	const char *end = strrchr(words, ']') ?: words + strlen(words);
	return g_strstrip(
		g_utf8_substring(words, 0, MIN(g_utf8_strlen(words, end - words), SUMMARY_CHARACTERS)));
}

static void parse_verdict(struct reply *reply, GString *prose)
{
	/* Small models repeat their instructions, and mean nothing by it. */
	g_string_replace(prose, COMPLETED_FORM, "", 0);
	g_string_replace(prose, FAILED_FORM, "", 0);
	if ((reply->summary = find_verdict(prose->str, "TASK_FAILED")))
		reply->verdict = VERDICT_FAILED;
	else if ((reply->summary = find_verdict(prose->str, "TASK_COMPLETED")))
		reply->verdict = VERDICT_COMPLETED;
}

struct reply reply_parse(const char *text, bool is_truncated)
{
	/* The part that was cut off may hold a closing tag, which would make all before it reasoning. */
	if (is_truncated)
		return (struct reply){ .flaw = FLAW_TRUNCATED };

	g_auto(GStrv) lines = g_regex_split_simple("\r?\n", text, G_REGEX_RAW, 0);
	g_autoptr(GRegex) tags = g_regex_new(REASONING_TAG, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GString) prose = g_string_new(NULL);
	struct parser parser = { lines, lines[0], tags, prose };
	while (parser.rest) {
		struct fence fence = fence_of(parser.rest);
		struct tag tag = find_tag(&parser, parser.rest);
		if (fence.length && !strchr(fence.info, '`') && !tag.start)
			read_block(&parser, &fence);
		else
			read_prose(&parser, &tag);
	}
	parse_verdict(&parser.reply, prose);
	if (parser.reply.verdict == VERDICT_FAILED || parser.reply.flaw == FLAW_TOO_MANY_STEPS)
		drop_steps(&parser.reply);
	return parser.reply;
}

void reply_clear(struct reply *reply)
{
	drop_steps(reply);
	g_free(reply->summary);
}
