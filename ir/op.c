#include "ir/op.h"

#include <string.h>

const char *const FAMILY_NAMES[FAMILY_COUNT] = {
    "pointwise", "reduction", "movement", "composite", "contraction",
};

int op_param(const Op *op, const char *name) {
    for (int i = 0; i < op->param_count; i++)
        if (strcmp(op->params[i].name, name) == 0)
            return i;
    return -1;
}

void op_default_args(const Op *op, Arg *args) {
    for (int i = 0; i < op->param_count; i++)
        args[i] = op->params[i].default_value;
}

bool param_has_word(const Param *param, const char *word) {
    for (int i = 0; i < param->choice_count; i++)
        if (param->choices[i].kind == ARG_WORD && strcmp(param->choices[i].word, word) == 0)
            return true;
    return false;
}
