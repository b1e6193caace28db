"""Assignment, exploration policies and the auction."""

from exploration.config.auction import Auction
from exploration.serving.assignment import assign
from exploration.serving.page import Page
from exploration.serving.policy import Candidates, NoPolicy, Policy
from exploration.serving.public import serve
from exploration.serving.thompson import Thompson
from exploration.serving.ucb import Ucb
from exploration.serving.voi import Voi

__all__ = ["Auction", "Candidates", "NoPolicy", "Page", "Policy", "Thompson", "Ucb", "Voi", "assign", "serve"]
