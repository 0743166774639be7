# The body of each shell job. A crontab's line gives it the edition of that line.
edition=$1

note() {
    printf '{"event":"%s","job":"%s","iso":"%s","edition":"%s"}\n' \
        "$1" "$CROND_JOB" "$CROND_SCHEDULED_AT" "$edition" >> "$FLEET/ledger"
}

note start
sleep 0.05
note end
