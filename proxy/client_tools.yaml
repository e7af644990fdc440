# The tools of well-known agents, under the names and arguments that Hermes Agent's hooks expect.
#
# name:  the tool's name for hooks
# args:  the client's argument, and its name for hooks. Other arguments keep their names.
# forms: the client's arguments whose values are converted: argv, lines, list or millis
# set:   arguments that hooks are always shown

# Claude Code
Bash: &shell
  name: terminal
  args: {run_in_background: background}
  forms: {timeout: millis}
PowerShell: *shell
Monitor: {name: terminal, set: {background: true}}
Read: {name: read_file, args: {file_path: path}}
Write: &write {name: write_file, args: {file_path: path}}
Edit: {name: patch, args: {file_path: path}, set: {mode: replace}}
MultiEdit: {name: patch, args: {file_path: path}, set: {mode: replace}}
NotebookEdit: {name: patch, args: {notebook_path: path, new_source: new_string}, set: {mode: replace}}
Glob: {name: search_files, set: {target: files}}
Grep: {name: search_files, args: {glob: file_glob}, set: {target: content}}
WebFetch: {name: web_extract, args: {url: urls}, forms: {url: list}}
WebSearch: {name: web_search}
Agent: &agent {name: delegate_task, args: {prompt: goal}}
Task: *agent
TodoWrite: {name: todo}
Skill: {name: skill_view, args: {skill: name}}

# Codex, and the tools that the Responses API defines for clients
exec_command: {name: terminal, args: {cmd: command, tty: pty}}
shell_command: {name: terminal, args: {timeout_ms: timeout}, forms: {timeout_ms: millis}}
shell: &argv
  name: terminal
  args: {commands: command, timeout_ms: timeout, working_directory: workdir}
  forms: {command: argv, commands: lines, timeout_ms: millis}
local_shell: *argv
container.exec: *argv
write_stdin: {name: process, args: {chars: data}, set: {action: write}}
apply_patch: {name: patch, args: {input: patch, diff: patch}, set: {mode: patch}}
exec: {name: execute_code, args: {input: code}}
view_image: {name: vision_analyze, args: {path: image_url}}
spawn_agent: {name: delegate_task, args: {message: goal}}
update_plan: {name: todo, args: {plan: todos}}

# Gemini CLI
run_shell_command: {name: terminal, args: {dir_path: workdir, is_background: background}}
read_file: {name: read_file, args: {file_path: path, absolute_path: path}}
write_file: *write
replace: {name: patch, args: {file_path: path, allow_multiple: replace_all}, set: {mode: replace}}
glob: {name: search_files, args: {dir_path: path}, set: {target: files}}
list_directory: {name: search_files, args: {dir_path: path}, set: {target: files}}
grep_search: &grep {name: search_files, args: {dir_path: path, include_pattern: file_glob}, set: {target: content}}
search_file_content: *grep
google_web_search: {name: web_search}
invoke_agent: *agent
write_todos: {name: todo}
activate_skill: {name: skill_view}

# OpenCode
bash: {name: terminal, forms: {timeout: millis}}
read: {name: read_file, args: {filePath: path}}
write: {name: write_file, args: {filePath: path}}
edit: {name: patch, args: {filePath: path, oldString: old_string, newString: new_string}, set: {mode: replace}}
