#!/bin/sh
# The image links the names of Kafka's scripts to this one, since compose files call them in health checks and commands.
name=${0##*/}
name=${name%.sh}
if [ "$name" = run ]; then
    exec logwheel serve --from-env "$@"
fi
exec logwheel "${name#kafka-}" "$@"
