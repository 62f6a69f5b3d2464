// Prints the syntax tree of each Python file as a line of JSON, or its refusal as a string.
// A node is [kind, operator, value, line, column, children].
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "triton/syntax/parse.h"

static void print_string(const char *text) {
    putchar('"');
    for (; *text != '\0'; text++) {
        bool is_plain = (uint8_t)*text >= ' ' && *text != '"' && *text != '\\';
        printf(is_plain ? "%c" : "\\u%04x", *text);
    }
    putchar('"');
}

static void print_node(const AstNode *node) {
    if (node == NULL) {
        printf("null");
        return;
    }
    printf("[%d,%d,", node->kind, node->op);
    if (node->kind == AST_INTEGER || node->kind == AST_BOOL || node->kind == AST_REAL) {
        printf("%" PRIu64, node->integer); // a float's bits
    } else if (node->text != NULL) {
        print_string(node->text);
    } else {
        printf("null");
    }
    printf(",%d,%d,[", node->place.line, place_column(node->place));
    for (int32_t i = 0; i < node->count; i++) {
        fputs(i > 0 ? "," : "", stdout);
        print_node(node->children[i]);
    }
    printf("]]");
}

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        Arena arena = {0};
        Buffer text = {0};
        Error error = {0};
        const AstNode *tree = NULL;
        if (file_read(paths[i], &text, &error)) {
            tree = python_parse(&(PythonSource){paths[i], excerpt_of_buffer(&text), 1}, &arena,
                                &error);
        }
        if (tree != NULL) {
            print_node(tree);
        } else {
            print_string(error.message);
        }
        putchar('\n');
        buffer_free(&text);
        arena_free(&arena);
    }
    return 0;
}
