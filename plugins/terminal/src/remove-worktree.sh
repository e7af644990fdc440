# Removes the worktree $path only if it certainly holds no changes, and $process was the last to use it.
set -e
[ "$(cat "$path.user")" = "$process" ]
[ -f "$path/.git" ]

# `git worktree remove` would delete ignored files, and edits to files that git was told not to check.
changes=$(git -C "$path" status --porcelain --untracked-files=all --ignored --ignore-submodules=none)
[ -z "$changes" ]
files=$(git -C "$path" ls-files -v)
if printf '%s\n' "$files" | grep -q '^[a-zS]'; then exit 1; fi

# Its commits must all be in the repository's own checkout.
commit=$(git -C "$path" rev-parse HEAD)
git merge-base --is-ancestor "$commit" HEAD
git merge-base --is-ancestor "$branch" HEAD

git worktree remove "$path"
git branch --quiet --delete "$branch"
rm "$path.user"
