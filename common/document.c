#include "common/document.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "common/file.h"
#include "common/name_index.h"
#include "common/pasted.h"
#include "common/utf8.h"

/* Aliases can describe an endless or enormous tree in a few lines. */
enum { MAX_FILE_BYTES = 1 << 20, MAX_DEPTH = 32, MAX_NODES = 100000, MAX_ANCHORS = 4096 };

typedef struct {
    Arena *arena;
    const char *path;
    yaml_document_t yaml;
    int node_count;
} Reader;

Status node_error(const Node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Status status = status_verror(STATUS_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    return status_context(status, "%s:%d", node->file, node->line);
}

static Node node_at(const Reader *reader, yaml_mark_t mark)
{
    return (Node){.file = reader->path, .line = (int)mark.line + 1, .key = "", .text = ""};
}

static Status convert_scalar(Reader *reader, const yaml_node_t *yaml, Node *node)
{
    static const char *const nulls[] = {"~", "null", "Null", "NULL"};
    const char *text = (const char *)yaml->data.scalar.value;
    size_t length = yaml->data.scalar.length;
    if (strlen(text) != length)
        return node_error(node, "a value may not hold a NUL character");
    bool is_plain = yaml->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    const char *pasted = is_plain ? pasted_advice(text, length) : NULL;
    if (pasted)
        return node_error(node, "a name or a value starts with %s", pasted);
    for (; length && isspace((unsigned char)text[0]); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    node->text = arena_string(reader->arena, text, length);
    node->kind = length ? NODE_SCALAR : NODE_EMPTY;
    for (int i = 0; i < COUNT_OF(nulls); i++)
        if (is_plain && strcmp(node->text, nulls[i]) == 0)
            node->kind = NODE_EMPTY;
    return OK;
}

static Status convert(Reader *reader, int index, int depth, Node *node);

static Status convert_list(Reader *reader, const yaml_node_t *yaml, int depth, Node *list)
{
    list->kind = NODE_LIST;
    for (yaml_node_item_t *item = yaml->data.sequence.items.start; item < yaml->data.sequence.items.top;
         item++) {
        Node child = node_at(reader, yaml_document_get_node(&reader->yaml, *item)->start_mark);
        child.key = list->key;
        TRY(convert(reader, *item, depth + 1, &child));
        LIST_PUSH(reader->arena, list->children, child);
    }
    return OK;
}

/* `keys` gives each key's line. */
static void add_child(Reader *reader, Node *map, NameIndex *keys, Node child)
{
    name_index_add(reader->arena, keys, child.key, child.line);
    LIST_PUSH(reader->arena, map->children, child);
}

/* Keys that the map has already win. */
static Status merge_into(Reader *reader, Node *map, NameIndex *keys, const Node *merged)
{
    if (merged->kind != NODE_MAP && merged->kind != NODE_LIST)
        return node_error(merged, "<< takes a mapping, or a list of them, as in `<<: *name`");
    FOR_EACH (child, merged->children) {
        if (merged->kind == NODE_LIST)
            TRY(merge_into(reader, map, keys, child));
        else if (name_index_find(keys, child->key) < 0)
            add_child(reader, map, keys, *child);
    }
    return OK;
}

/* A value is reported at its key's line. */
static Status convert_pair(Reader *reader, const yaml_node_pair_t *pair, int depth, Node *out_value)
{
    Node key = node_at(reader, yaml_document_get_node(&reader->yaml, pair->key)->start_mark);
    *out_value = key;
    TRY(convert(reader, pair->key, depth, &key));
    if (key.kind != NODE_SCALAR)
        return node_error(&key, "expected a setting's name before the colon");
    out_value->key = key.text;
    return convert(reader, pair->value, depth, out_value);
}

static Status convert_map(Reader *reader, const yaml_node_t *yaml, int depth, Node *map)
{
    Node merged = {.kind = NODE_LIST};
    NameIndex keys = {0};
    map->kind = NODE_MAP;
    for (yaml_node_pair_t *pair = yaml->data.mapping.pairs.start; pair < yaml->data.mapping.pairs.top;
         pair++) {
        Node value;
        TRY(convert_pair(reader, pair, depth + 1, &value));
        int earlier_line = name_index_find(&keys, value.key);
        if (earlier_line >= 0)
            return node_error(&value, "\"%s\" is set already, on line %d; keep one of the two", value.key,
                              earlier_line);
        if (strcmp(value.key, "<<") == 0)
            LIST_PUSH(reader->arena, merged.children, value);
        else
            add_child(reader, map, &keys, value);
    }
    return merge_into(reader, map, &keys, &merged);
}

/* `node` comes with its place and its key. */
static Status convert(Reader *reader, int index, int depth, Node *node)
{
    if (++reader->node_count > MAX_NODES)
        return node_error(node, "a file may have at most %d keys and values, with its aliases written out",
                          MAX_NODES);
    if (depth > MAX_DEPTH)
        return node_error(node, "this is nested too deeply, or an alias contains itself");
    const yaml_node_t *yaml = yaml_document_get_node(&reader->yaml, index);
    if (yaml->type == YAML_SEQUENCE_NODE)
        return convert_list(reader, yaml, depth, node);
    if (yaml->type == YAML_MAPPING_NODE)
        return convert_map(reader, yaml, depth, node);
    return convert_scalar(reader, yaml, node);
}

/* libyaml reads that too. */
static bool is_utf16(Bytes text)
{
    return memchr(text.data, 0, text.size) != NULL;
}

/* A line ends with LF, CRLF or CR. */
static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    return line + (strncmp(line, "\r\n", 2) == 0 ? 2 : *line != '\0');
}

static Status syntax_error(const Reader *reader, const yaml_parser_t *parser, Bytes text)
{
    Node place = node_at(reader, parser->problem_mark);
    const char *problem = parser->problem ? parser->problem : "out of memory";
    const char *line = (const char *)text.data + utf8_mark_length(text.data, text.size);
    if (parser->error == YAML_READER_ERROR) {
        const char *cause = (const char *)text.data + parser->problem_offset;
        for (place.line = 1; *(line = next_line(line)) && line <= cause;)
            place.line++;
        return node_error(&place, "%s; save the file as UTF-8 text", problem);
    }
    for (int number = 1; number < place.line; number++)
        line = next_line(line);
    line += strspn(line, " ");
    if (*line == '\t')
        return node_error(&place, "YAML does not allow tabs here; indent with spaces");
    const char *pasted = is_utf16(text) ? NULL : pasted_advice(line, strlen(line));
    if (pasted)
        return node_error(&place, "found %s", pasted);
    if (!parser->context)
        return node_error(&place, "not valid YAML: %s", problem);
    return node_error(&place, "not valid YAML: %s, %s that starts on line %d", problem, parser->context,
                      (int)parser->context_mark.line + 1);
}

static Status check_tokens(const Reader *reader, yaml_parser_t *parser)
{
    int depth = 0, anchors = 0;
    yaml_token_t token;
    while (yaml_parser_scan(parser, &token) && token.type != YAML_NO_TOKEN) {
        Node place = node_at(reader, token.start_mark);
        depth += token.type == YAML_FLOW_SEQUENCE_START_TOKEN || token.type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= depth &&
                 (token.type == YAML_FLOW_SEQUENCE_END_TOKEN || token.type == YAML_FLOW_MAPPING_END_TOKEN);
        anchors += token.type == YAML_ANCHOR_TOKEN;
        yaml_token_delete(&token);
        if (depth > MAX_DEPTH)
            return node_error(&place, "this is nested too deeply; brackets may nest at most %d deep",
                              MAX_DEPTH);
        if (anchors > MAX_ANCHORS)
            return node_error(&place, "a file may have at most %d anchors", MAX_ANCHORS);
    }
    return OK;
}

/* libyaml's time grows with the square of both counts, so they are taken before it loads anything. */
static Status check_nesting_and_anchors(const Reader *reader, Bytes text)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    yaml_parser_set_input_string(&parser, text.data, text.size);
    Status status = check_tokens(reader, &parser);
    yaml_parser_delete(&parser);
    return status;
}

/* A stray `---` makes an empty document, which is harmless. */
static Status convert_document(Reader *reader, Node *root)
{
    Node node = node_at(reader, yaml_document_get_root_node(&reader->yaml)->start_mark);
    TRY(convert(reader, 1, 0, &node));
    if (node.kind != NODE_EMPTY && root->kind != NODE_EMPTY)
        return node_error(&node, "a second YAML document starts here; remove the `---` above it");
    if (node.kind != NODE_EMPTY)
        *root = node;
    return OK;
}

Status document_read(Arena *arena, const char *path, Node *out_root)
{
    Bytes text;
    TRY(file_read(arena, path, MAX_FILE_BYTES, &text));
    if (!is_utf16(text)) {
        text.data = pasted_with_plain_spaces(arena, text.data);
        text.size = strlen(text.data);
    }
    Reader reader = {.arena = arena, .path = path};
    *out_root = node_at(&reader, (yaml_mark_t){0});
    TRY(check_nesting_and_anchors(&reader, text));

    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    yaml_parser_set_input_string(&parser, text.data, text.size);
    Status status = OK;
    for (bool more = true; more && !status;) {
        if (!yaml_parser_load(&parser, &reader.yaml)) {
            status = syntax_error(&reader, &parser, text);
            break;
        }
        more = yaml_document_get_root_node(&reader.yaml) != NULL;
        if (more)
            status = convert_document(&reader, out_root);
        yaml_document_delete(&reader.yaml);
    }
    yaml_parser_delete(&parser);
    return status;
}
