# Makes sure that the worktree $path exists, and records that $process is using it.
if [ ! -d .git ]; then
    echo "terminal.cwd must be the top folder of a git repository"
    exit 1
fi
mkdir -p .worktrees .git/hooks || exit
[ -e .worktrees/.gitignore ] || echo '*' >.worktrees/.gitignore
echo "$process" >"$path.user"
[ -e "$path/.git" ] && exit 0

add() {
    # Git still has a record of a worktree whose folder someone has deleted.
    [ -e "$path" ] || git worktree remove "$path" 2>/dev/null
    git show-ref --quiet --verify "refs/heads/$branch" || git branch --no-track "$branch" HEAD || return
    git worktree add --quiet "$path" "$branch"
}
# Git can fail while another process is adding a worktree.
add 2>/dev/null || { sleep 1 && add; }
