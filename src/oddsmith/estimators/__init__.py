"""The scikit-learn front. scikit-learn supplies the protocol, not the fitting."""
