// The program's tables of commands and keys, in the forms that the templates here take.
#pragma once

#include "base/buffer.h"

void man_format_commands(Buffer *text);
void man_format_keys(Buffer *text);

// Lines that bash, zsh and fish all read as calls, of two functions that each template defines:
//   _ingot_command NAME SUMMARY 'key= --option ...'
//   _ingot_key NAME= MEANING 'value ...'       where the one value FILES stands for paths
void completion_format_tables(Buffer *text);
