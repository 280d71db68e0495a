// This module has nothing to call. It does its work when the program is loaded.
