# Bash runs this file as BASH_ENV, and zsh from .zshenv, before opening the script, which so runs as an ordinary file.
# Standard input holds fields that each end in NUL. Everything here must work in Bash 3.2 and zsh 5.3.
# A parameter's name cannot start with an underscore.

unset BASH_ENV _LAUNCHER
LC_ALL=C
_options=''

# A request that stops short means that the device agent has gone, and then nothing may run.
_read() { IFS= read -r -d '' "$1" || exit 125; }

while _read _kind; do
    case $_kind in
    variable)
        _read _name
        # Unsetting drops the export and integer attributes, which would leak or evaluate the value.
        unset -v "$_name" || exit 125
        _read "$_name"
        ;;
    array)
        _read _name
        _read _count
        unset -v "$_name" || exit 125
        # Only the name is evaluated, and the device agent has checked that.
        eval "$_name=()"
        for ((_index = 0; _index < _count; _index++)); do
            _read _value
            eval "$_name"'+=("$_value")'
        done
        ;;
    position)
        _read _value
        set -- "$@" "$_value"
        ;;
    option)
        # One of a few fixed names. The line that the device agent adds after this file turns them on.
        _read _value
        _options="$_options -o $_value"
        ;;
    run) break ;;
    *) exit 125 ;;
    esac
done

exec </dev/null
cd "$HOME" 2>/dev/null
unset -f _read
unset -v _kind _name _count _index _value LC_ALL OLDPWD
SECONDS=0

# Neither shell has a way to write JSON, and text pasted between quotes can forge fields. A script that defines
# one of these names replaces it.

_json_quote() {
    local LC_ALL=C _code _character _escape
    _json=${1//\\/\\\\}
    _json=${_json//\"/\\\"}
    if [[ $_json == *[[:cntrl:]]* ]]; then
        for _code in {0..31}; do
            printf -v _escape %02x "$_code"
            printf -v _character "\\x$_escape"
            # Only zsh can hold NUL.
            [[ -z $_character ]] || _json=${_json//"$_character"/\\u00$_escape}
        done
    fi
    _json=\"$_json\"
}

json_object() {
    local _field _key _value _json _all='' _scalar='^(true|false|-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][-+]?[0-9]+)?)$'
    # What =~ sets in zsh.
    local MATCH MBEGIN MEND match mbegin mend
    for _field; do
        _key=${_field%%=*} _value=${_field#*=}
        case $_key in
        *:) [[ $_value =~ $_scalar ]] || _value=null ;;
        *+) _value=${_value:-null} ;;
        *)
            _json=null
            [[ $_key == *~ && -z $_value ]] || _json_quote "$_value"
            _value=$_json
            ;;
        esac
        _json_quote "${_key%[:+~]}"
        _all=$_all${_all:+,}${_json}:$_value
    done
    printf '{%s}\n' "$_all"
}

json_array() {
    local _line _comma=''
    printf '['
    while IFS= read -r _line || [[ $_line ]]; do
        [[ $_line ]] || continue
        printf %s "$_comma$_line"
        _comma=,
    done
    printf ']\n'
}

json_strings() {
    local _line _json
    while IFS= read -r _line || [[ $_line ]]; do
        [[ $_line ]] || continue
        _json_quote "$_line"
        printf '%s\n' "$_json"
    done | json_array
}
