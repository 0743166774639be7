"""Jobs, triggers, crontab syntax and the planner. No I/O: time is passed in."""
