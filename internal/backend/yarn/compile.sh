#!/bin/sh
# Compiles Master.class for Java 8, and notes its source's digest for a test.
# It needs a JDK, and the jars of `scripts/backends/install.sh yarn`.
set -eu
jars=${TASKTIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tasktier}/backends/yarn/lib
javac -proc:none -nowarn -XDignore.symbol.file -source 8 -target 8 -cp "$jars/*" Master.java
sha256sum Master.java Master.class >Master.sum
