"""The Lark grammars of the model language, the BUGS dialect and the data formats."""
