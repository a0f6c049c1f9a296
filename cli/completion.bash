# shellcheck shell=bash
# Bash completion for unfuse. Commands, options and nearly all values are asked of the binary, so
# that they cannot differ from it.

_unfuse_help() { ARGP_HELP_FMT=rmargin=1000 "$program" "$@" --help 2>/dev/null; }

_unfuse_commands() { _unfuse_help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'; }

# As "--json" or "--db=FILE".
_unfuse_options() { _unfuse_help "$command" | sed -nE 's/^  (-., |    )(--[^ ]+).*/\2/p'; }

# The message for a wrong value lists the right ones.
_unfuse_choices() {
    "$program" "$@" 2>&1 </dev/null | sed -nE 's/.*(one of|passes are) ([^;]*).*/\2/p' | tr -d ,
}

_unfuse_first_column() { "$program" "$@" 2>/dev/null | awk 'NR > 1 { print $1 }'; }

_unfuse_ids() {
    local i database=unfuse.db
    for i in "${!words[@]}"; do
        [[ ${words[i]} != --db ]] || database=${words[i + 1]:-}
        [[ ${words[i]} != --db=* ]] || database=${words[i]#*=}
    done
    _unfuse_first_column list --limit 0 --db "${database/#\~/$HOME}"
}

_unfuse_values() {
    case $1 in
    --target | --found-on) echo {native,torch,jax,tf,onnxruntime}{,:cpu,:cuda} {native,torch}:ptx ;;
    --verdict | --symptom | --status | --format) _unfuse_choices "$command" "$1" '?' ;;
    --dtype | --dtypes) _unfuse_choices fuzz --dtypes '?' ;;
    --passes) _unfuse_choices doctor --target native --passes '+?' | sed -E 's/[^ ]+/+& -&/g' ;;
    --op | --ops) _unfuse_first_column ops ;;
    --of) _unfuse_ids ;;
    *) return 1 ;;
    esac
}

# Offers those of the words in $1 that go on from $value. Bash replaces $tail, which it has cut off
# at a colon or an equals sign, but not at a comma.
_unfuse_offer() {
    local word
    for word in $1; do
        [[ $word != "$value"* ]] || COMPREPLY+=("$tail${word#"$value"}")
    done
}

_unfuse() {
    local program=${1/#\~/$HOME} tail=$2 line=${COMP_LINE:0:COMP_POINT} words
    read -ra words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    local command=${words[1]:-} value=${words[-1]} option=${words[-2]} offers
    COMPREPLY=()
    if [[ $value == --*=* ]]; then
        option=${value%%=*} value=${value#*=}
    fi
    if ((${#words[@]} == 2)) || [[ $command == help ]]; then
        offers=$(_unfuse_commands)
        [[ $value != -* ]] || offers="--help --version"
    elif [[ $(_unfuse_options) == *"$option="* && $option == --* || $option == -[a-z] ]]; then
        value=${value##*,}
        offers=$(_unfuse_values "$option") || compopt -o default 2>/dev/null
    elif [[ $value == -* ]]; then
        offers=$(_unfuse_options | cut -d= -f1)
    elif [[ $(_unfuse_help "$command" | head -n 1) =~ [[\ ]ID ]]; then
        offers=$(_unfuse_ids)
    else
        compopt -o default 2>/dev/null
    fi
    _unfuse_offer "${offers:-}"
}

complete -F _unfuse unfuse
