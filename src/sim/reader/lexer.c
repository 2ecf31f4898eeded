/* Cuts PTX into tokens: words, which keep their dots and double colons, and single marks. */
#include "reader.h"

#include <stdio.h>
#include <string.h>

void refuse(Reader *r, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    if (!r->kernel)
        trap_raise(&r->trap, CUDA_ERROR_INVALID_PTX, "line %u: %s", r->line, cause);
    trap_raise(&r->trap, CUDA_ERROR_INVALID_PTX, "kernel %.200s, line %u: %s", r->kernel->name,
               r->line, cause);
}

void refuse_token(Reader *r, const char *wanted)
{
    if (!r->token.length)
        refuse(r, "expected %s, but the text ends", wanted);
    r->line = r->token_line;
    refuse(r, "expected %s, found '%.*s'", wanted, QUOTE(r->token));
}

bool text_is(Text text, const char *string)
{
    return !strncmp(text.start, string, text.length) && !string[text.length];
}

static bool starts_name(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

static bool is_word_character(char c)
{
    return starts_name(c) || (c >= '0' && c <= '9') || c == '.';
}

static void skip_to(Reader *r, const char *end)
{
    for (; r->rest < end; r->rest++) {
        r->token_line += *r->rest == '\n';
        if (*r->rest & 0x80) {
            r->line = r->token_line;
            refuse(r, "PTX must be ASCII, even in comments");
        }
    }
}

static const char *end_of_blank(const char *at)
{
    if (at[0] == '/' && at[1] == '/')
        return at + strcspn(at, "\n");
    if (at[0] == '/' && at[1] == '*') {
        const char *close = strstr(at + 2, "*/");
        return close ? close + 2 : at;
    }
    return at + strspn(at, " \t\r\n");
}

static const char *end_of_token(const char *at)
{
    if (*at == '"') {
        at += 1 + strcspn(at + 1, "\"\n");
        return at + (*at == '"');
    }
    if (!is_word_character(*at))
        return at + (*at != 0);
    while (is_word_character(*at) || (at[0] == ':' && at[1] == ':'))
        at += *at == ':' ? 2 : 1;
    return at;
}

Text take(Reader *r)
{
    Text taken = r->token;
    r->line = r->token_line;
    for (const char *end; (end = end_of_blank(r->rest)) != r->rest;)
        skip_to(r, end);
    r->token.start = r->rest;
    skip_to(r, end_of_token(r->rest));
    r->token.length = (size_t)(r->rest - r->token.start);
    return taken;
}

bool accept(Reader *r, const char *token)
{
    if (*r->token.start != *token || !text_is(r->token, token))
        return false;
    take(r);
    return true;
}

void expect(Reader *r, const char *token)
{
    if (accept(r, token))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", token);
    refuse_token(r, quoted);
}

bool at_name(const Reader *r)
{
    return starts_name(*r->token.start);
}

Text take_name(Reader *r)
{
    if (!at_name(r))
        refuse_token(r, "a name");
    return take(r);
}

static unsigned digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    char lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a' + 10) : 16;
}

bool parse_digits(Text text, unsigned base, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = digit_value(text.start[i]);
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return text.length > 0;
}

uint64_t take_integer(Reader *r)
{
    Text digits = r->token;
    unsigned base = *digits.start == '0' ? 8 : 10;
    if (digits.length > 2 && base == 8 && (digits.start[1] | 0x20) == 'x') {
        digits = (Text){digits.start + 2, digits.length - 2};
        base = 16;
    }
    digits.length -= digits.length && digits.start[digits.length - 1] == 'U';
    uint64_t value;
    if (!parse_digits(digits, base, &value))
        refuse_token(r, "an integer of at most 64 bits");
    take(r);
    return value;
}

uint32_t take_count(Reader *r, uint32_t least, uint32_t most)
{
    uint64_t value = take_integer(r);
    if (value < least || value > most)
        refuse(r, "%llu is outside %u..%u", (unsigned long long)value, least, most);
    return (uint32_t)value;
}
