/* Reads a kernel's parameter list from its PTX, and holds arguments against it.
 *
 * The JIT has accepted the text by now, so the scanner only picks out types, sizes and names.
 */
#include "driver/signature.h"

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS          "0123456789"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$%" DIGITS

/* A directive with its dot, a word, a string or one other character. Empty at the text's end. */
struct token {
    const char *start;
    size_t length;
};

static const char *skip_past(const char *at, const char *terminator)
{
    const char *found = strstr(at, terminator);
    return found ? found + strlen(terminator) : at + strlen(at);
}

static const char *skip_space_and_comments(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n\f\v");
        if (at[0] != '/' || (at[1] != '/' && at[1] != '*'))
            return at;
        at = skip_past(at + 2, at[1] == '/' ? "\n" : "*/");
    }
}

static struct token next_token(struct token previous)
{
    const char *start = skip_space_and_comments(previous.start + previous.length);
    const char *end = start + (*start != '\0');
    if (*start == '"')
        end = skip_past(end, "\"");
    else if (*start && strchr("." WORD_CHARACTERS, *start))
        end += strspn(end, WORD_CHARACTERS);
    return (struct token){start, (size_t)(end - start)};
}

static bool token_is(struct token token, const char *text)
{
    return token.length == strlen(text) && memcmp(token.start, text, token.length) == 0;
}

/* Gives the entry's name, or the empty token. */
static struct token find_entry(const char *name, const char *ptx)
{
    struct token previous = {ptx, 0}, token = next_token(previous);
    while (token.length && !(token_is(previous, ".entry") && token_is(token, name))) {
        previous = token;
        token = next_token(token);
    }
    return token;
}

static bool is_type(struct token token)
{
    return token.length > 2 && token.start[0] == '.' && strchr("bfus", token.start[1]) &&
           strchr(DIGITS, token.start[2]);
}

/* Reads from one separator to the next, such as `.param .align 64 .b8 map[128]`, and gives that. */
static struct token read_parameter(struct parameter *parameter, struct token token)
{
    *parameter = (struct parameter){.elements = 1};
    for (token = next_token(token); token.length && !strchr(",)", *token.start);
         token = next_token(token)) {
        if (is_type(token)) {
            parameter->kind = token.start[1];
            parameter->element_bytes = (int)(strtol(token.start + 2, NULL, 10) / 8);
        } else if (token_is(token, "[")) {
            parameter->elements = (int)strtol(next_token(token).start, NULL, 0);
        } else if (!strchr(".]" DIGITS, *token.start)) {
            snprintf(parameter->name, sizeof parameter->name, "%.*s", (int)token.length,
                     token.start);
        }
    }
    return token;
}

static int count_parameters(struct token token)
{
    int count = 0;
    for (; token.length && !token_is(token, ")"); token = next_token(token))
        count += token_is(token, ".param");
    return count;
}

ptx_status signature_parse(struct entry_signature *signature, const char *name, const char *ptx)
{
    struct token token = find_entry(name, ptx);
    if (!token.length)
        return FAIL(PTX_ERROR_COMPILE, "the PTX has no entry named %s", name);
    token = next_token(token);
    int count = token_is(token, "(") ? count_parameters(token) : 0;
    if (count > MAX_PARAMETERS)
        return FAIL(PTX_ERROR_COMPILE, "%s has %d parameters; the limit is %d", name, count,
                    MAX_PARAMETERS);
    if (count == 0)
        return PTX_OK;
    signature->parameters = calloc((size_t)count, sizeof *signature->parameters);
    if (!signature->parameters)
        return FAIL(PTX_ERROR_NO_MEMORY, "no host memory for the parameters of %s", name);
    signature->count = count;
    for (int i = 0; i < count; i++)
        token = read_parameter(&signature->parameters[i], token);
    return PTX_OK;
}

void signature_free(struct entry_signature *signature)
{
    free(signature->parameters);
    *signature = (struct entry_signature){0};
}

static bool is_float(ptx_type type)
{
    return ptx_scalar(type) >= PTX_F16;
}

/* Sizes must agree. Untyped bits take anything, and signedness is not compared. */
static bool accepts(const struct parameter *parameter, ptx_type type)
{
    int bytes = type == PTX_NO_TYPE ? (int)sizeof(ptx_tensor_map) : ptx_type_size(type);
    return bytes == parameter->element_bytes * parameter->elements &&
           (parameter->kind == 'b' || (parameter->kind == 'f') == is_float(type));
}

static ptx_status mismatch(const char *name, int index, const struct parameter *parameter,
                           ptx_type type)
{
    const char *given = type == PTX_NO_TYPE ? "a tensor map" : ptx_type_name(type);
    char lanes[16] = "", elements[16] = "";
    if (ptx_lanes(type) > 1)
        snprintf(lanes, sizeof lanes, "x%d", ptx_lanes(type));
    if (parameter->elements > 1)
        snprintf(elements, sizeof elements, "[%d]", parameter->elements);
    return FAIL(PTX_ERROR_INVALID, "%s: argument %d is %s%s, but parameter %s is %c%d%s", name,
                index, given ? given : "of an unknown type", lanes, parameter->name,
                parameter->kind, 8 * parameter->element_bytes, elements);
}

ptx_status signature_check(const struct entry_signature *signature, const char *name,
                           const ptx_arg *args, int count)
{
    if (count != signature->count)
        return FAIL(PTX_ERROR_INVALID, "%s: arg_count is %d, but the kernel has %d parameters",
                    name, count, signature->count);
    if (count && !args)
        return FAIL(PTX_ERROR_INVALID, "%s: args is a null pointer", name);
    for (int i = 0; i < count; i++) {
        if (!accepts(&signature->parameters[i], args[i].type))
            return mismatch(name, i, &signature->parameters[i], args[i].type);
        if (!args[i].data)
            return FAIL(PTX_ERROR_INVALID, "%s: the data of argument %d (%s) is a null pointer",
                        name, i, signature->parameters[i].name);
    }
    return PTX_OK;
}
