/* The commands. Each takes the arguments after its name and returns the exit status. */
#pragma once
