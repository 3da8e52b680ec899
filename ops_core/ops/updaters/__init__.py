"""Optimiser steps. Each gives the update to subtract from the parameters, then its new state."""
