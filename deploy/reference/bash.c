/* Completions for bash, which need nothing from the bash-completion package. Where they offer nothing, bash
 * offers files. */
#include <stdio.h>

#include "deploy/reference/reference.h"

static void print_names(ProgramOptions options)
{
    FOR_EACH (option, options)
        printf(" %s", option->long_name);
}

/* Arms of a `case`, for the options that take values. */
static void print_value_arms(ProgramOptions options, const char *command)
{
    FOR_EACH (option, options) {
        if (option->kind == VALUE_NONE)
            continue;
        printf("    %s:%s", command, option->long_name);
        if (option->short_name)
            printf(" | %s:%s", command, option->short_name);
        printf(") words='%s' ;;\n", option->kind == VALUE_CHOICE ? option->choices : "");
    }
}

static void print_command_search(const Program *program)
{
    printf("    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
           "        case $word in");
    FOR_EACH (command, program->commands)
        printf(" %s%s", command == program->commands.items ? "" : "| ", command->name);
    printf(") command=$word; break ;; esac\n"
           "    done\n"
           "    case $command in\n"
           "    '') words='");
    FOR_EACH (command, program->commands)
        printf(" %s", command->name);
    puts("' ;;");
    FOR_EACH (command, program->commands) {
        printf("    %s) options+='", command->name);
        print_names(command->options);
        printf("'; [[ $previous != \"$command\" ]] || words='%s' ;;\n", command->actions);
    }
    puts("    esac");
}

void write_bash(const Program *program)
{
    printf("_%s() {\n"
           "    local current=$2 previous=$3 command= word words= options='",
           program->name);
    print_names(program->options);
    puts("'\n    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD-2]}");
    if (program->commands.count)
        print_command_search(program);
    puts("    [[ $current != -* ]] || words=$options\n"
         "    case $command:$previous in");
    print_value_arms(program->options, "*");
    FOR_EACH (command, program->commands)
        print_value_arms(command->options, command->name);
    printf("    esac\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
           "}\n"
           "complete -o default -F _%s %s\n",
           program->name, program->name);
}
