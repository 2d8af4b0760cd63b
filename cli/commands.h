/* The commands. Each takes the arguments after its name and returns the exit status. */
#pragma once

int command_devices(int count, char **arguments);
int command_pull(int count, char **arguments);
