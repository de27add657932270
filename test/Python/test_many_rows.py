"""Kernels ahead of a product that only calls with many rows take on Hopper."""

import re

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import Machine
