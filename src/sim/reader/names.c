/* Names and scopes, in one hash table keyed by both.
 *
 * A register of a family such as %r<9000> comes into being when first used, so a declaration costs
 * the same whatever its length. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

static size_t hash(Text text, uint32_t scope)
{
    uint64_t h = 0xcbf29ce484222325u + scope * 0x9e3779b97f4a7c15u;
    for (size_t i = 0; i < text.length; i++)
        h = (h ^ (uint8_t)text.start[i]) * 0x100000001b3u;
    return (size_t)(h ^ h >> 32);
}

/* The slot that holds the name, or the empty one where it belongs. */
static Name *slot_of(const Names *names, Text text, uint32_t scope, bool family)
{
    for (size_t i = hash(text, scope);; i++) {
        Name *slot = &names->slots[i & (names->capacity - 1)];
        if (!slot->text.start)
            return slot;
        if (slot->scope == scope && (slot->kind == NAME_FAMILY) == family &&
            slot->text.length == text.length && !memcmp(slot->text.start, text.start, text.length))
            return slot;
    }
}

static Name *insert(Names *names, Name name)
{
    Name *slot = slot_of(names, name.text, name.scope, name.kind == NAME_FAMILY);
    *slot = name;
    names->count++;
    return slot;
}

static void grow(Trap *trap, Names *names)
{
    Names larger = {.capacity = MAX(64, 2 * names->capacity)};
    larger.slots = trap_allocated(trap, calloc(larger.capacity, sizeof(Name)));
    for (size_t i = 0; i < names->capacity; i++)
        if (names->slots[i].text.start)
            insert(&larger, names->slots[i]);
    free(names->slots);
    *names = larger;
}

Name *names_find(const Names *names, Text text, uint32_t scope, bool family)
{
    Name *slot = names->count ? slot_of(names, text, scope, family) : NULL;
    return slot && slot->text.start ? slot : NULL;
}

Name *names_add(Trap *trap, Names *names, Name name)
{
    if (2 * names->count >= names->capacity)
        grow(trap, names);
    return insert(names, name);
}

void names_clear(Names *names)
{
    free(names->slots);
    *names = (Names){0};
}

Name *declare(Reader *r, Name name)
{
    name.scope = r->scope;
    if (names_find(&r->names, name.text, name.scope, name.kind == NAME_FAMILY))
        refuse(r, "'%.*s' is declared twice", QUOTE(name.text));
    return names_add(&r->trap, &r->names, name);
}

uint32_t new_register(Reader *r, unsigned bytes)
{
    PUSH(&r->trap, r->registers)->bytes = (uint8_t)bytes;
    return (uint32_t)r->registers.count - 1;
}

static Name *family_member(Reader *r, Text text, uint32_t scope)
{
    Text prefix = text;
    while (prefix.length && strchr("0123456789", prefix.start[prefix.length - 1]))
        prefix.length--;
    Text digits = {text.start + prefix.length, text.length - prefix.length};
    const Name *family = names_find(&r->names, prefix, scope, true);
    uint64_t index;
    if (!family || !parse_digits(digits, 10, &index) || index >= family->value ||
        (digits.length > 1 && *digits.start == '0'))
        return NULL;
    Name member = {text, scope, NAME_REGISTER, new_register(r, family->bytes)};
    return names_add(&r->trap, &r->names, member);
}

Name *look_up(Reader *r, Text text)
{
    for (uint32_t scope = r->scope;; scope = r->parents.items[scope]) {
        Name *name = names_find(&r->names, text, scope, false);
        if (!name)
            name = family_member(r, text, scope);
        if (name || scope == MODULE_SCOPE)
            return name;
    }
}
