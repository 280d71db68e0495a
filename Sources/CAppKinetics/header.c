// The header must compile by itself. Its functions are in the Swift module AppKineticsC.
#include "appkinetics.h"
