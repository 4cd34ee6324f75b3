# Reads a task's changes, in the sandbox, whatever it has done to its repository. The caller has set `base`,
# `out`, and `vault`, a folder of objects that holds the base.

export GIT_DIR="$PWD/.git" GIT_INDEX_FILE="$out/index"
: >"$out/names"
: >"$out/worktrees"
# Those that the task made. A patch holds their files, and not their commits.
: >"$out/repositories"

if git cat-file -e $base^{commit} 2>/dev/null; then
    cp -p .git/index "$out/index" 2>/dev/null || git read-tree $base
else
    [ ! -d .git ] || echo "$PWD" >>"$out/repositories"
    GIT_DIR="$out/git"
    trap 'rm -rf "$out/git"' EXIT
    git init --quiet --template= --object-format=$([ ${#base} = 64 ] && echo sha256 || echo sha1)
    git config core.bare false
    echo "$vault" >"$GIT_DIR/objects/info/alternates"
    git update-ref HEAD $base
    git read-tree $base
fi

# Prints the folder of the linked work tree that $1 describes, if it is still there.
worktree() {
    (cd "$1" && cd "$(dirname "$(cat gitdir)")" && [ -f .git ] && pwd -P) 2>/dev/null
}

for linked in "$GIT_DIR"/worktrees/*; do
    worktree "$linked" >>"$out/worktrees" || true
done

is_worktree() {
    grep -qxF "$(pwd -P)/$1" "$out/worktrees"
}

# Prints the commit at which the commit $1 pins the submodule $2, if that is checked out.
pinned() {
    pin=$(git rev-parse --quiet --verify "$1:$2") &&
        git --git-dir="$2/.git" cat-file -e $pin^{commit} 2>/dev/null && echo $pin
}

untracked_repositories() {
    git ls-files -z --others --exclude-standard | tr '\0' '\n' | sed -n 's|/$||p'
}

staged_repositories() {
    git ls-files -z --stage | tr '\0' '\n' | grep -a ^160000 | cut -f 2- | while IFS= read -r inner; do
        [ ! -e "$inner/.git" ] || printf '%s\n' "$inner"
    done
}

# Brings the index up to the work tree. Of the repositories inside it, only submodules of $1 stay apart.
stage() {
    git ls-tree -r -d -z $1 | tr '\0' '\n' | grep -a ^040000 | cut -f 2- | while IFS= read -r folder; do
        [ ! -d "$folder/.git" ] || printf '%s\n' "$PWD/$folder" >>"$out/repositories"
    done
    for depth in 1 2 3 4 5 6 7 8 9; do
        { untracked_repositories; staged_repositories; } | while IFS= read -r inner; do
            is_worktree "$inner" || pinned $1 "$inner" >/dev/null || printf '%s\n' "$inner"
        done >"$out/made"
        [ -s "$out/made" ] || break
        while IFS= read -r inner; do
            # Git looks into any folder that the index has a file in. `git add` then drops this one.
            git update-index --add --replace --cacheinfo "100644,$(git hash-object /dev/null),$inner/.reeve-absent"
            [ ! -d "$inner/.git" ] || printf '%s\n' "$PWD/$inner" >>"$out/repositories"
        done <"$out/made"
    done
    git add --all 2>"$out/made" || { cat "$out/made" >&2; exit 1; }
    # A name with a line break in it has got past all of the above.
    if git -c core.quotePath=false ls-files --stage | grep -aq '^160000.*".*\\n'; then
        echo "a repository in the clone has a line break in its name" >&2
        exit 1
    fi
}

# Prints a patch from the commit $1 to the work tree, with $2 before each path. $3 pins the submodules.
changes() {
    stage $3
    staged_repositories | while IFS= read -r inner; do
        ! is_worktree "$inner" || git update-index --force-remove -- "$inner"
    done
    # Each list of names follows its prefix, which is marked by a first slash.
    { printf '/%s\0' "$2"; git diff-index --cached --name-only -z $1; } >>"$out/names"
    git -c core.quotePath=false diff-index --cached $binary --patch --src-prefix="a/$2" --dst-prefix="b/$2" $1
    staged_repositories | while IFS= read -r inner; do
        is_worktree "$inner" && continue
        pin=$(pinned $3 "$inner") || { echo "$2$inner is a repository, which a patch cannot hold" >&2; exit 1; }
        (cd "./$inner"; GIT_DIR="$PWD/.git" GIT_INDEX_FILE="$GIT_INDEX_FILE.inner"; git read-tree HEAD; changes $pin "$2$inner/" $pin)
    done
}

# Prints a patch from the base to the linked work tree that $1 describes, if that holds any work.
worktree_changes() (
    folder=$(worktree "$1") || exit 0
    cd "$folder"
    GIT_DIR=$1 GIT_INDEX_FILE="$out/index.linked"
    cp -p "$1/index" "$GIT_INDEX_FILE" 2>/dev/null || git read-tree HEAD
    work=$(git rev-list -1 HEAD --not --remotes --tags $base && git status --porcelain --untracked-files=all)
    [ -z "$work" ] || changes $base '' $base
)
